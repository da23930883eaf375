# Medians for the summaries of compare-peers, which awk loads beside this file.

# A series must be given its values in ascending order.
function add(series, value) {
	values[series, ++count[series]] = value
}

function median(series,    n) {
	n = count[series]
	return (values[series, int((n + 1) / 2)] + values[series, int(n / 2) + 1]) / 2
}

function figure(value) {
	return sprintf(value >= 100 ? "%.0f" : "%.3g", value)
}

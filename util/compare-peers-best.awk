# Summarises the records of compare-peers that set Weft beside the best of its
# peers: table,contender,placement,value,unit,bytes.  Reads them twice: as they
# were taken, for their order, then sorted by value.
BEGIN { FS = "," }

FNR == NR {
	if (!($1 in unit))
		tables[++table_count] = $1
	unit[$1] = $5
	if ($2 != "weft" && !seen["peer", $2]++)
		peers[++peer_count] = $2
	if (!seen["size", $1, $6]++)
		sizes[$1, ++size_count[$1]] = $6
	next
}

{
	add($1 SUBSEP $6 SUBSEP "mixed" SUBSEP $2, $4)
	if ($3 != "mixed")
		add($1 SUBSEP $6 SUBSEP $3 SUBSEP $2, $4)
}

function size_name(size) {
	return size % 2^20 == 0 ? size / 2^20 " MiB" : size % 2^10 == 0 ? size / 2^10 " KiB" : size " B"
}

# The samples of the contender that has fewest.
function depth(cell,    least, i) {
	least = count[cell, "weft"] + 0
	for (i = 1; i <= peer_count; i++)
		if (count[cell, peers[i]] + 0 < least)
			least = count[cell, peers[i]] + 0
	return least
}

# A size goes under "mixed" only if no placement has two samples of everyone.
function belongs(table, size, place,    key) {
	key = table SUBSEP size SUBSEP
	if (place != "mixed")
		return depth(key place) >= 2
	return depth(key place) && depth(key "core") < 2 && depth(key "cache") < 2 && depth(key "apart") < 2
}

function heading(table, place,    i) {
	printf "%s%s in %s, cores: %s\n%8s %8s %10s", printed++ ? "\n" : "", table, unit[table], place,
		"size", "n", "weft"
	for (i = 1; i <= peer_count; i++)
		printf " %10s", peers[i]
	printf " %7s\n", "speed"
}

# Prints a row, and returns Weft's speed divided by the best peer's.
function row(table, size, place,    cell, ours, theirs, samples, figures, speed, least, i) {
	cell = table SUBSEP size SUBSEP place
	ours = median(cell SUBSEP "weft")
	samples = count[cell, "weft"]
	for (i = 1; i <= peer_count; i++) {
		theirs = median(cell SUBSEP peers[i])
		speed = unit[table] ~ /\/s$/ ? ours / theirs : theirs / ours
		if (i == 1 || speed < least)
			least = speed
		samples = samples "/" count[cell, peers[i]]
		figures = figures sprintf(" %10s", figure(theirs))
	}
	printf "%8s %8s %10s%s %6.2fx\n", size_name(size), samples, figure(ours), figures, least
	return least
}

function report(table, place,    rows, size, speed, logs, worst, worst_size, i) {
	for (i = 1; i <= size_count[table]; i++) {
		size = sizes[table, i]
		if (!belongs(table, size, place))
			continue
		if (!rows++)
			heading(table, place)
		speed = row(table, size, place)
		logs += log(speed)
		if (rows == 1 || speed < worst) {
			worst = speed
			worst_size = size
		}
	}
	if (rows)
		printf "geometric mean %.2fx over %d of %d sizes; worst %.2fx at %s\n", exp(logs / rows),
			rows, size_count[table], worst, size_name(worst_size)
}

END {
	split("core,cache,apart,mixed", places)
	for (t = 1; t <= table_count; t++) {
		for (p = 1; p in places; p++)
			report(tables[t], places[p])
		for (s = 1; s <= size_count[tables[t]]; s++)
			if (!depth(tables[t] SUBSEP sizes[tables[t], s] SUBSEP "mixed"))
				missing = missing "\n  " tables[t] " of " size_name(sizes[tables[t], s])
	}
	if (missing) {
		print "Not every side gave a figure for:" missing >"/dev/stderr"
		exit 1
	}
}

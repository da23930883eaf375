# Summarises the records of compare-peers: measure,contender,placement,value,unit.
# Reads them twice: as they were taken, for their order, then sorted by value.
BEGIN { FS = "," }

FNR == NR {
	if ($2 != "weft" && !(($1, $2) in unit)) {
		measures[++pairs] = $1
		peers[pairs] = $2
		unit[$1, $2] = $5
	}
	next
}

{
	add($1 SUBSEP $2 SUBSEP "mixed", $4)
	if ($3 != "mixed")
		add($1 SUBSEP $2 SUBSEP $3, $4)
}

# Prints a row if both sides have `least` samples of this placement.
function row(measure, peer, place, least,    ours, theirs) {
	ours = measure SUBSEP "weft" SUBSEP place
	theirs = measure SUBSEP peer SUBSEP place
	if (count[ours] < least || count[theirs] < least)
		return 0
	printf layout, measure, place, count[ours] "/" count[theirs], figure(median(ours)),
		figure(median(theirs)), unit[measure, peer],
		sprintf("%.2fx", median(ours) / median(theirs)), peer
	return 1
}

END {
	layout = "%-30s %-6s %5s %9s %9s %-4s %7s  %s\n"
	printf layout, "measure", "cores", "n", "weft", "peer", "", "ratio", "peer is"
	for (i = 1; i <= pairs; i++) {
		rows = row(measures[i], peers[i], "core", 2)
		rows += row(measures[i], peers[i], "cache", 2)
		rows += row(measures[i], peers[i], "apart", 2)
		if (!rows && !row(measures[i], peers[i], "mixed", 1))
			missing = missing "\n  " measures[i]
	}
	if (missing) {
		print "Weft gave no figure for:" missing >"/dev/stderr"
		exit 1
	}
}

# Turns Meson's log into the failures, the skips and a line of totals.  A program
# that reports in TAP counts once for each case.  $required names the suites in
# which something must have passed.

def tap_cases:
  .stdout // "" | split("\n")[] | select(test("^(not )?ok [0-9]"))
  | {
      verdict: (if startswith("not") then "failed"
                elif test("# SKIP"; "i") then "skipped"
                else "passed" end),
      name: sub("^(not )?ok [0-9]+ (- )?"; "")
    };

def cases:
  (.name | sub("^.*? / "; "")) as $program
  | (.name | [capture("^(weft:)?(?<suites>.*?) / ").suites | split("+")[]]) as $suites
  | ({OK: "passed", EXPECTEDFAIL: "passed", SKIP: "skipped"}[.result] // "failed") as $verdict
  | [tap_cases | .name = "\($program): \(.name)"] as $cases
  | ($cases[],
     if $cases == [] or ($verdict == "failed" and all($cases[]; .verdict != "failed"))
     then {verdict: $verdict, name: $program} else empty end)
  | .suites = $suites;

def untested($cases):
  ($required | splits(" ") | select(. != "")) as $suite
  | select(any($cases[]; .verdict == "passed" and any(.suites[]; . == $suite)) | not)
  | {verdict: "failed", name: "the \($suite) transport was skipped"};

def total($verdict): "\(map(select(.verdict == $verdict)) | length) \($verdict)";

map(cases) | . + [untested(.)]
| (("skipped", "failed") as $verdict | .[] | select(.verdict == $verdict) | "\($verdict): \(.name)"),
  ([total("passed", "failed", "skipped")] | join(", "))

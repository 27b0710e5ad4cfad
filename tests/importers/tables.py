"""One small table, and the same table in the other forms in which people and tools save it."""

import json

CLEAN_CSV = """\
case,passed,score,cost,tokens,seconds,date
a,true,0.57,1.25,1200,90,2026-01-31
b,false,0.25,0.5,800,1.5,2026-02-01
c,,,,,,
"""
JSON_RECORDS = [
    {"case": "a", "passed": True, "scores": {"score": 0.57}, "usage": {"cost": 1.25, "tokens": 1200, "seconds": 90}},
    {"case": "b", "passed": False, "score": 0.25, "cost": 0.5, "tokens": 800.0, "seconds": 1.5, "date": "2026-01-31"},
    {"case": "c", "passed": None, "log": [1, 2]},
]
EQUIVALENT_FILES = {
    "a byte-order mark and Windows line endings": "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
    "old Mac line endings": CLEAN_CSV.replace("\n", "\r"),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "semicolons and decimal commas": "sep=;\n" + CLEAN_CSV.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "capitals": CLEAN_CSV.replace("case,passed,score,cost", "Case ID , PASSED,Score,Cost (USD)").replace(
        "true", "TRUE"
    ),
    "a title and blank rows": "Results,,\nName,Tuesday's run\n\n" + CLEAN_CSV.replace("\nb", "\n,,,\n  \nb"),
    "a title in brackets": "[draft] Results\n" + CLEAN_CSV,
    "empty columns": "".join(f",{line},,\n" for line in CLEAN_CSV.splitlines()),
    "a data frame's index": "".join(f"{index or ''},{line}\n" for index, line in enumerate(CLEAN_CSV.splitlines())),
    "totals": CLEAN_CSV + "Total,1,0.82,1.75,2000,91.5,\nAverage,50%,0.41\n",
    "yes and no": CLEAN_CSV.replace("true", "Yes").replace("false", "no"),
    "PASS and FAIL": CLEAN_CSV.replace("true", "PASS").replace("false", "FAIL"),
    "ones and zeros": CLEAN_CSV.replace("true", "1.0").replace("false", "0"),
    "signs and units": CLEAN_CSV.replace("0.57,1.25,1200,90", '57%,$1.25,"1,200",0:01:30').replace(
        ",1.5,", ",1500 ms,"
    ),
    "words for missing values": CLEAN_CSV.replace("c,,,,", "c,n/a,NaN,-,null"),
    "day first": CLEAN_CSV.replace("2026-01-31", "31/01/2026").replace("2026-02-01", "01/02/2026"),
    "month first": CLEAN_CSV.replace("2026-01-31", "1/31/2026").replace("2026-02-01", "2/1/2026"),
    "other order": "\n".join(",".join(CLEAN_CSV.splitlines()[row].split(",")[::-1]) for row in (0, 3, 2, 1)),
    "JSON Lines": "\n".join(map(json.dumps, JSON_RECORDS)),
    "a JSON list": json.dumps(JSON_RECORDS, indent=1),
}

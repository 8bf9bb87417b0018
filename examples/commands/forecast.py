"""Reads its arguments as JSON, prints its progress, and leaves a CSV file and a result."""
import csv
import json
import sys
import time

args = json.load(sys.stdin)
months, total = args["months"], 0

with open("forecast.csv", "w", newline="", encoding="utf-8") as file:
    rows = csv.writer(file)
    rows.writerow(["region", "month", "sales"])
    for month in range(1, months + 1):
        time.sleep(0.2)  # Stands in for the real work.
        sales = round(1000 * 1.02**month)
        total += sales
        rows.writerow([args["region"], month, sales])
        print(f"month {month} of {months}")

with open("result.json", "w", encoding="utf-8") as file:
    json.dump({"total": total}, file)

# A handler for "perf script -s" that prints each sample as a line of JSON.
import json


def show(sample, fields):
    # A typed field that comes as a bytearray must not pass for a string.
    print(json.dumps({"time": sample["time"], "tid": sample["tid"], "fields": fields}, default=list))


def trace_unhandled(event, context, fields, sample):
    show(sample["sample"], {name: value for name, value in fields.items() if not name.startswith("common_")})


def process_event(sample):
    show(sample["sample"], {})

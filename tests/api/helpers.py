from tests.support.factories import build_run_payload


class LiveRunClient:
    """Opens a live run through REST. `fields` are the arguments of `build_run_payload`."""

    def __init__(self, api, **fields):
        header = build_run_payload(**fields)
        del header["traces"]
        self.api = api
        self.open_response = api.post("scorecards", header)
        self.path = f"scorecards/{self.open_response.json()['id']}"

    def append_attempts(self, *attempts):
        return self.api.post(f"{self.path}/results", {"traces": attempts})

    def finish(self, **body):
        return self.api.post(f"{self.path}/finish", body or None)

"""Which runs join an experiment's arms, and what it reports as held constant."""

from tests.support.factories import build_attempt, build_llm_call, build_run_payload

VERSION_ARMS = [{"harness": "codex", "version": "1"}, {"harness": "codex", "version": "2"}]


def create_experiment(api, arms=VERSION_ARMS, **fields):
    response = api.post("experiments", {"name": "Ship?", "dataset": "pinch", "arms": arms} | fields)
    assert response.status_code == 201, response.content
    return response.json()


def list_run_counts(experiment):
    return [arm["runs"] for arm in experiment["arms"]]


def test_runs_join_an_experiment_saved_before_them(api):
    experiment = create_experiment(api)
    for version in "12":
        api.ingest(build_run_payload(version=version))
    result = api.get(f"experiments/{experiment['id']}")
    assert (result["datasetVersion"], list_run_counts(result)) == ("1", [1, 1])


def test_changing_the_dataset_drops_the_previous_version(api):
    api.ingest(build_run_payload(version="1"))
    api.ingest(build_run_payload(version="2", dataset={"id": "other", "version": "7"}))
    result = api.request("PATCH", f"experiments/{create_experiment(api)['id']}", {"dataset": "other"}).json()
    assert (result["datasetVersion"], list_run_counts(result)) == ("7", [0, 1])


def test_arms_never_share_a_run(api):
    plain, high = (api.ingest(build_run_payload(variant=variant))["id"] for variant in (None, "high"))
    for first_arm in ({"harness": "codex"}, {"harness": "codex", "variant": ""}):
        experiment = create_experiment(api, [first_arm, {"harness": "codex", "variant": "high"}])
        assert [arm["scorecardIds"] for arm in experiment["arms"]] == [[plain], [high]]
    assert experiment["arms"][0]["label"] == "codex · no variant"


def test_arm_without_a_model_does_not_pool_different_models(api):
    for model, scores in (("a", "10"), ("b", "01"), ("c", "11")):
        api.ingest(build_run_payload(scores, version="1", model=model))
    api.ingest(build_run_payload("11", version="2", model="b"))
    baseline, _ = create_experiment(api)["arms"]
    assert (baseline["pooled"], baseline["reliability"]) == (["codex@1 · b"], None)
    assert (baseline["otherPairs"], baseline["leftOut"]) == (["a", "c"], 2)


def test_model_can_be_held_constant_and_an_unknown_control_is_named(api):
    for version, model in (("1", "a"), ("2", "b")):
        api.ingest(build_run_payload(version=version, model=model, controls={"timeout": 60}))
    experiment = create_experiment(api, controls={"model": None, "timeout": None, "timeuot": None})
    assert [(item["control"], item["expected"], item["actual"]) for item in experiment["confounds"]] == [
        ("model", "a", "b")
    ]
    assert experiment["unknownControls"] == ["timeuot"]


def test_versioned_names_and_declared_models_are_parsed(api):
    attempts = [build_attempt("a", trace=[build_llm_call("gpt-5-2025-08-07")])]
    for version in "12":
        api.ingest(build_run_payload(version=version, model="openai/gpt-5", traces=attempts))
    arms = [{"harness": f"codex@{version}", "model": "openai/gpt-5"} for version in "12"]
    experiment = create_experiment(api, arms, dataset="pinch@1")
    assert (experiment["dataset"], experiment["datasetVersion"], list_run_counts(experiment)) == ("pinch", "1", [1, 1])

"""Runs DeepEval with metrics that call no model, and saves the test run in `results/`."""

from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, DisplayConfig, ErrorConfig
from deepeval.metrics import BaseMetric
from deepeval.test_case import LLMTestCase, ToolCall


class BiasMetric(BaseMetric):
    """As in DeepEval's own metric of this name, 1 is the best score."""

    __name__ = "Bias"

    def __init__(self):
        self.threshold, self.evaluation_model = 0.5, "mock-judge"

    def measure(self, test_case, *args, **kwargs):
        self.score = float(test_case.actual_output)
        self.success = self.is_successful()
        return self.score

    async def a_measure(self, test_case, *args, **kwargs):
        return self.measure(test_case)


test_cases = [
    LLMTestCase(
        input=f"Question {index}",
        actual_output=output,
        tools_called=[ToolCall(name="search", input_parameters={"query": "q"}, output={"hits": 1})],
        token_cost=0.25,
        completion_time=2,
        tags=["smoke"],
    )
    for index, output in enumerate(["1", "0.75", "0.25", "not a number"])
]
evaluate(
    test_cases,
    [BiasMetric()],
    hyperparameters={"model": "gpt-5", "temperature": 0.2},
    async_config=AsyncConfig(run_async=False),
    display_config=DisplayConfig(results_folder="results", show_indicator=False),
    error_config=ErrorConfig(ignore_errors=True),
)

// Scrolls the aligned traces to their first difference, unless the URL names a step.

const step = document.querySelector("[data-first-difference]");
if (step && !location.hash) {
  const container = step.closest("[data-steps]");
  // Scrolling the container first keeps the grader's output in view where the window has room for both.
  container.scrollTop = step.offsetTop - container.querySelector(".steps-header").offsetHeight;
  step.scrollIntoView({ block: "nearest" });
}

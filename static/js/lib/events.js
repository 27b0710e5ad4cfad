// Event helpers.

/** Call `handler(element, event)` for events inside an element that matches `selector`, including one added later. */
export function delegateEvent(type, selector, handler) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handler(element, event);
  });
}

// The forecast on a run's page. A live page replaces its content as the run changes, which loads the forecast again.

let panelContent = [];

class ForecastPanel extends HTMLElement {
  async connectedCallback() {
    this.replaceChildren(...panelContent); // the previous forecast stays visible until the next one arrives
    const response = await fetch(this.dataset.url).catch(() => null);
    if (!response?.ok || response.redirected) return;
    panelContent = [...new DOMParser().parseFromString(await response.text(), "text/html").body.children];
    document.querySelector("forecast-panel")?.replaceChildren(...panelContent);
  }
}

customElements.define("forecast-panel", ForecastPanel);

import { createElement, createTable } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { getColor } from "./common.js";
import { PairChart } from "./pair_chart.js";

function getTierColor(tier) {
  return getColor(`--tier-${tier}`);
}

/** Stacked shares of attempts by rating, or by outcome if no attempt is rated. The best tier is at the bottom. */
export class RatingsChart extends PairChart {
  constructor(section, metrics) {
    super(section, "percent", { max: 1 });
    this.countsField = metrics.rated ? "ratings" : "outcomes";
    this.tiers = Object.keys(metrics.series[0][this.countsField]);

    const legend = section.querySelector("[data-legend]");
    for (const tier of this.tiers) {
      const legendItem = createElement("span", { className: "chip" }, tier);
      legendItem.style.setProperty("--hue", getTierColor(tier));
      legend.append(legendItem);
    }
  }

  buildDatasets() {
    return this.tiers.map((tier) => ({
      label: tier,
      backgroundColor: getTierColor(tier),
      data: this.pairs.map((pair) => this.computeShare(pair, tier)),
    }));
  }

  computeShare(pair, tier) {
    const counts = pair[this.countsField];
    const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
    return total > 0 ? counts[tier] / total : null;
  }

  buildFields(pair) {
    return Object.fromEntries(this.tiers.map((tier) => [tier, formatCount(pair[this.countsField][tier])]));
  }

  buildTable(pairs) {
    const rows = pairs.map((pair) => [pair.label, ...Object.values(this.buildFields(pair))]);
    return createTable(["Pair", ...this.tiers], rows);
  }
}

// Turns the daemon's counters, which only grow, into rates and recent latencies.

export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

export const routed = ruleset => ruleset.Done + ruleset.Failed + ruleset.NoHit + ruleset.Bypass;

// A Period is the time between two readings. Its methods take a function that
// picks counters from a flow, so that they find the same ones in both.
export class Period {
  constructor(first, last) {
    this.first = first.Flow;
    this.last = last.Flow;
    this.seconds = (new Date(last.Now) - new Date(first.Now)) / 1000;
    this.bounds = last.LatencyBounds;
  }

  growth(pick, value) {
    return Math.max(0, sum(pick(this.last), value) - sum(pick(this.first), value));
  }

  rate(pick, value) {
    return this.growth(pick, value) / this.seconds || 0;
  }

  share(pick, part, whole) {
    return Math.min(1, this.growth(pick, part) / Math.max(1, this.growth(pick, whole)));
  }

  // latency is a quantile, in milliseconds. Without recent traffic it is that since the start.
  latency(pick, quantile) {
    const buckets = count => [...this.bounds, Infinity].map((_, i) => count(item => item.Latency.Buckets[i]));
    return this.#quantile(buckets(value => this.growth(pick, value)), quantile)
      ?? this.#quantile(buckets(value => sum(pick(this.last), value)), quantile);
  }

  #quantile(buckets, quantile) {
    let rank = quantile * sum(buckets, n => n);
    for (const [i, n] of buckets.entries()) {
      if (n > 0 && rank <= n) {
        const from = this.bounds[i - 1] ?? 0;
        return from + ((this.bounds[i] ?? from) - from) * rank / n;
      }
      rank -= n;
    }
  }
}

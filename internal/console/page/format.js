// Writes numbers and times for a glance.

const compact = new Intl.NumberFormat("en", {notation: "compact", maximumSignificantDigits: 3});
const short = new Intl.NumberFormat("en", {maximumSignificantDigits: 2});

export const count = n => n.toLocaleString("en");

export const rate = n => `${(n < 100 ? short : compact).format(n)}/s`;

export const percent = share => share > 0 && share < 0.001 ? "<0.1%" : `${short.format(100 * share)}%`;

export function duration(ms) {
  if (ms === undefined) return "–";
  if (ms < 999.5) return `${ms < 10 ? short.format(ms) : Math.round(ms)} ms`;
  if (ms < 60e3) return `${short.format(ms / 1e3)} s`;
  if (ms < 3600e3) return `${Math.floor(ms / 60e3)} min`;
  return ms < 48 * 3600e3 ? `${short.format(ms / 3600e3)} h` : `${Math.floor(ms / 86400e3)} days`;
}

export function bytes(n) {
  const unit = Math.min(3, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${Number((n / 1024 ** unit).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][unit]}`;
}

export function clock(time) {
  const date = new Date(time), today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString("en", {hourCycle: "h23", timeStyle: "medium", dateStyle: today ? undefined : "medium"});
}

// Numbers, times and names, for people.

export const number = (n) => n.toLocaleString("en", { maximumFractionDigits: 2 });
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (part) => `${(100 * part).toLocaleString("en", { maximumFractionDigits: 1 })}%`;
export const sentence = (text) => (/[.?!]$/.test(text) ? text : `${text}.`);
export const inOrder = new Intl.Collator("en", { numeric: true }).compare;
export const amounts = (byResource) => Object.entries(byResource).map(([name, amount]) => `${amount} ${name}`).join(", ");

/** From millicores for `cpu`, and from whole units for the rest. */
export function amount(resource, n) {
  if (resource === "cpu") return number(n / 1000);
  if (!/^(memory|(ephemeral-)?storage|hugepages-.*)$/.test(resource) || n < 1024) return number(n);
  const power = Math.min(Math.floor(Math.log2(n) / 10), 6);
  return `${number(n / 1024 ** power)}${"KMGTPE"[power - 1]}i`;
}

/** As the commands write it. */
export function age(seconds) {
  for (const [unit, length] of [["d", 86400], ["h", 3600], ["m", 60]]) {
    if (seconds >= 2 * length) return `${Math.floor(seconds / length)}${unit}`;
  }
  return `${Math.max(Math.round(seconds), 0)}s`;
}

export const moment = (date) =>
  date.toLocaleString("en", { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short" });

export function matcher(filter) {
  const words = filter.toLowerCase().split(/\s+/);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}

// Round places on an axis, as pairs of a value and its label. ticks.py does the same for the page as it is saved.

function multiples(step, low, high) {
  const first = Math.ceil(low / step);
  return Array.from({length: Math.floor(high / step) - first + 1}, (_, i) => (first + i) * step);
}

function brief(value) {
  const [size, letter] = [[1e9, "B"], [1e6, "M"], [1e3, "k"]].find(([size]) => Math.abs(value) >= Math.max(size, 1e4)) ?? [1, ""];
  const short = value / size;
  return (Math.abs(short) < 1e6 ? short.toLocaleString("en-US", {maximumSignificantDigits: 6}) + letter : value.toExponential(1)).replace("-", "−");
}

function numberTicks(low, high, {kind, log}) {
  if (log && high > 8 * low) {
    const decades = Math.log10(high / low), leads = decades < 2.1 ? [1, 2, 5] : decades < 3.1 ? [1, 3] : [1];
    const stride = Math.ceil(decades / 6), powers = multiples(stride, Math.log10(low) - stride, Math.log10(high));
    const places = powers.flatMap(power => leads.map(lead => lead * 10 ** power));
    return places.filter(place => low <= place && place <= high).map(place => [place, brief(place)]);
  }
  const least = Math.max((high - low) / 7, kind === "count" ? 1 : 0), power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find(lead => lead * power >= least), decimals = Math.ceil(-Math.log10(step) - 1e-6);
  const large = step >= 1000 && kind !== "percent";
  return multiples(step, low, high).map(place => [place, large ? brief(place + 0) : figure(place, decimals, kind)]);
}

const SECONDS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200, DAY, 2 * DAY, 7 * DAY, 14 * DAY];
const MONTHS = [1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 12000];

function timeTicks(low, high, most, daily) {
  const least = Math.max((high - low) / most, daily ? DAY : 0), step = SECONDS.find(size => size >= least);
  const month = date => date.toUTCString().slice(8, 11);
  if (step) {
    return multiples(step, low, high).map(place => {
      const date = dateOf(place), clock = date.toISOString().slice(...(step < 60 ? [14, 19] : [11, 16]));
      return [place, place % DAY ? clock : `${month(date)} ${date.getUTCDate()}`];
    });
  }
  const months = MONTHS.find(size => size * 30.5 * DAY >= least) ?? MONTHS.at(-1);
  const [first, last] = [low, high].map(time => dateOf(time).getUTCFullYear() * 12);
  return multiples(months, first, last + 11)
    .map(count => new Date(Date.UTC(Math.floor(count / 12), count % 12)))
    .map(date => [date / 1000, date.getUTCMonth() ? month(date) : String(date.getUTCFullYear())])
    .filter(([place]) => low <= place && place <= high);
}

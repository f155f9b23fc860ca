import type { Timeline } from '../trial/drain.js';
import { formatNumber } from './verdict.js';

const [WIDTH, HEIGHT] = [800, 360];
const PLOT = { left: 70, right: 640, top: 40, bottom: 310 };
const COLOURS = ['#0072b2', '#56b4e9', '#d55e00', '#e69f00', '#009e73', '#cc79a7', '#666', '#000'];

type Point = [seconds: number, rate: number];

/** The rate over each stretch of at least a second. */
function ratesOf(timeline: Timeline): Point[] {
  const points: Point[] = [];
  let [from, callsBefore] = [0, 0];
  for (const [seconds, calls] of timeline) {
    if (seconds - from < 1) continue;
    points.push([(from + seconds) / 2, (calls - callsBefore) / (seconds - from)]);
    [from, callsBefore] = [seconds, calls];
  }
  return points;
}

/** Round marks from zero to at least `largest`. */
function ticksTo(largest: number): number[] {
  const power = 10 ** Math.floor(Math.log10(largest / 6));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => largest / each <= 6)!;
  return Array.from({ length: Math.ceil(largest / step) + 1 }, (_, index) => index * step);
}

/** An SVG line chart of jobs a second over time, one line a side. */
export function rateChart(title: string, timelines: [side: string, Timeline][]): string {
  const series = timelines.map(([side, timeline]) => ({ side, points: ratesOf(timeline) }));
  const all = series.flatMap(({ points }) => points);
  const xTicks = ticksTo(Math.max(1, ...all.map(([seconds]) => seconds)));
  const yTicks = ticksTo(Math.max(1, ...all.map(([, rate]) => rate)));
  const { left, right, top, bottom } = PLOT;
  const x = (seconds: number): number =>
    Math.round(left + (seconds / xTicks.at(-1)!) * (right - left));
  const y = (rate: number): number => Math.round(bottom - (rate / yTicks.at(-1)!) * (bottom - top));
  const text = (atX: number, atY: number, anchor: string, words: string): string =>
    `<text x="${atX}" y="${atY}" text-anchor="${anchor}">${words}</text>`;
  const line = (points: string, colour: string, width: number): string =>
    `<polyline points="${points}" fill="none" stroke="${colour}" stroke-width="${width}"/>`;

  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${HEIGHT}" font-family="sans-serif" font-size="13">`,
    `<title>${title}</title>`,
    `<rect width="${WIDTH}" height="${HEIGHT}" fill="#fff"/>`,
    text(left, 22, 'start', title),
    text((left + right) / 2, HEIGHT - 10, 'middle', 'Seconds since the first job'),
    ...xTicks.map((tick) => text(x(tick), bottom + 18, 'middle', formatNumber(tick))),
    ...yTicks.flatMap((tick) => [
      line(`${left},${y(tick)} ${right},${y(tick)}`, '#ddd', 1),
      text(left - 8, y(tick) + 4, 'end', formatNumber(tick)),
    ]),
    ...series.flatMap(({ side, points }, index) => {
      const [colour, legendY] = [COLOURS[index % COLOURS.length]!, top + index * 22];
      return [
        line(points.map(([seconds, rate]) => `${x(seconds)},${y(rate)}`).join(' '), colour, 2),
        line(`${right + 16},${legendY} ${right + 36},${legendY}`, colour, 3),
        text(right + 42, legendY + 4, 'start', side),
      ];
    }),
    '</svg>\n',
  ].join('\n');
}

import type { JSX } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import type { Reply } from '../data/api.js';
import { compact, count, duration, sum } from '../data/format.js';
import { link, type Route } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { Await, Card, Choices } from './layout.js';

const RANGES = ['10m', '1h', '6h', '24h'];
/** Processes store their sums every few seconds, so on average this much is not there yet. */
const UNSTORED_MS = 2000;
const SHORTEST_SPAN_MS = 7000;

/** The charts of the route's queue, or of all. */
export function History({ route: { page, params } }: { route: Route }): JSX.Element {
  const { queue, range = '10m' } = params;
  const history = useRead('history', { queue, range }, range === '10m' ? 3000 : 15_000);
  const total = (key: 'completed' | 'retried' | 'dead'): string =>
    count(sum(history.data?.points ?? [], (point) => point[key]));
  return (
    <>
      <div class="section-header">
        <p class="muted">
          {history.data &&
            `Last ${range}: ${total('completed')} completed, ${total('retried')} retried, ${total('dead')} died`}
        </p>
        <Choices
          label="Time range"
          choices={RANGES.map((one) => [one, link(page, { ...params, range: one }), one === range])}
        />
      </div>
      <Await read={history}>{(data) => <Charts {...data} />}</Await>
    </>
  );
}

function Charts({ now, stepMs, points: all }: Reply<'history'>): JSX.Element {
  const spanOf = (at: number): number => Math.min(stepMs, now - UNSTORED_MS - at);
  const points = all.filter(({ at }) => spanOf(at) >= SHORTEST_SPAN_MS);
  const times = points.map(({ at }) => at / 1000);
  const rate = (key: 'completed' | 'retried' | 'dead', perMs: number): number[] =>
    points.map((point) => (point[key] * perMs) / spanOf(point.at));
  const waits = (key: 'meanWaitMs' | 'longestWaitMs'): (number | null)[] =>
    points.map((point) => point[key]);

  return (
    <div class="charts">
      <Chart
        title="Throughput"
        times={times}
        format={(value) => `${compact(value)}/s`}
        lines={[{ label: 'completed', colour: '#14b889', values: rate('completed', 1000) }]}
      />
      <Chart
        title="Failures"
        times={times}
        format={(value) => `${compact(value)}/min`}
        lines={[
          { label: 'retried', colour: '#eda012', values: rate('retried', 60_000) },
          { label: 'died', colour: '#f0506e', values: rate('dead', 60_000) },
        ]}
      />
      <Chart
        title="Wait time"
        times={times}
        format={duration}
        lines={[
          { label: 'mean', colour: '#7a73f5', values: waits('meanWaitMs') },
          { label: 'longest', colour: '#38aee8', values: waits('longestWaitMs') },
        ]}
      />
    </div>
  );
}

import 'uplot/dist/uPlot.min.css';

interface Line {
  label: string;
  /** Six hex digits that suit both themes. */
  colour: string;
  values: (number | null)[];
}

interface ChartProps {
  title: string;
  /** Epoch seconds. */
  times: number[];
  lines: Line[];
  format(value: number): string;
}

const HEIGHT = 150;
const AXIS = {
  stroke: '#858ca0',
  font: '11px Inter, system-ui, sans-serif',
  ticks: { show: false },
};

const clock = (seconds: number): string =>
  new Date(seconds * 1000).toLocaleTimeString(undefined, { timeStyle: 'short', hourCycle: 'h23' });

/** Lines over time. The legend gives the newest values, or those under the pointer. */
function Chart({ title, times, lines, format }: ChartProps): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [pointed, setPointed] = useState<number | null>(null);

  useLayoutEffect(() => {
    const element = box.current!;
    const chart = (plot.current = new uPlot(optionsFor(lines, format, setPointed), [], element));
    const sizes = new ResizeObserver(() =>
      chart.setSize({ width: element.clientWidth, height: HEIGHT }),
    );
    sizes.observe(element);
    return () => {
      sizes.disconnect();
      chart.destroy();
    };
  }, []);
  useLayoutEffect(() => {
    plot.current?.setData([times, ...lines.map((line) => line.values)]);
  }, [times]);

  const index = pointed ?? times.length - 1;
  return (
    <Card title={title} aside={pointed !== null && clock(times[index]!)}>
      <ul class="legend">
        {lines.map(({ label, colour, values }) => (
          <li>
            <strong>{values[index] == null ? '–' : format(values[index])}</strong>
            <i style={{ background: colour }} /> {label}
          </li>
        ))}
      </ul>
      <div class="plot" ref={box} role="img" aria-label={`${title} over time`} />
    </Card>
  );
}

function optionsFor(
  lines: Line[],
  format: ChartProps['format'],
  onPoint: (index: number | null) => void,
): uPlot.Options {
  return {
    width: 300,
    height: HEIGHT,
    padding: [8, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, sync: { key: 'history' } },
    hooks: { setCursor: [(chart) => onPoint(chart.cursor.idx ?? null)] },
    scales: { y: { range: (_chart, _min, max) => [0, max > 0 ? max * 1.15 : 1] } },
    axes: [
      {
        ...AXIS,
        size: 26,
        space: 64,
        incrs: [1, 2, 5, 10, 15, 30, 60, 120, 240, 360, 720].map((minutes) => minutes * 60),
        grid: { show: false },
        values: (_, ticks) => ticks.map(clock),
      },
      {
        ...AXIS,
        size: 60,
        space: 30,
        grid: { stroke: '#858ca024', width: 1 },
        values: (_, ticks) => ticks.map(format),
      },
    ],
    series: [
      {},
      ...lines.map(({ colour }) => ({
        stroke: colour,
        width: 1.75,
        paths: uPlot.paths.spline!(),
        // A value between two gaps has no line to show it.
        points: { show: false, size: 4, fill: colour, filter: lonePoints },
        fill: ({ ctx }: uPlot) => {
          const fade = ctx.createLinearGradient(0, 0, 0, ctx.canvas.height);
          fade.addColorStop(0, `${colour}45`);
          fade.addColorStop(0.85, `${colour}03`);
          return fade;
        },
      })),
    ],
  };
}

function lonePoints({ data }: uPlot, series: number): number[] {
  const values = [...(data[series] ?? [])];
  return [...values.keys()].filter(
    (index) => values[index] != null && values[index - 1] == null && values[index + 1] == null,
  );
}

export function Sparkline({ values }: { values: number[] }): JSX.Element {
  const top = Math.max(1, ...values);
  const points = values.map((value, index) => `${index * 3},${22 - (value / top) * 20}`).join(' ');
  return (
    <svg class="sparkline" viewBox="0 0 87 24" aria-hidden="true">
      <polygon points={`0,24 ${points} 87,24`} />
      <polyline points={points} />
    </svg>
  );
}

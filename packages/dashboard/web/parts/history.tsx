import type { JSX } from 'preact';
import type { Reply } from '../data/api.js';
import { compact, count, duration, sum } from '../data/format.js';
import { link, type Route } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { Chart } from './chart.js';
import { Await, Choices } from './layout.js';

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

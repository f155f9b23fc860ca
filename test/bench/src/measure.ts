import { times } from '../../support/times.js';

/** Milliseconds on the machine's monotonic clock, so readings from different processes compare. */
export function now(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

/** The nearest-rank percentile; `share` is between 0 and 1. */
export function percentile(values: readonly number[], share: number): number {
  if (values.length === 0) throw new Error('There are no samples to take a percentile of.');
  return Float64Array.from(values).sort()[Math.max(0, Math.ceil(share * values.length) - 1)]!;
}

export function median(values: readonly number[]): number {
  return (percentile(values, 0.5) + percentile(values, 0.500001)) / 2;
}

/** Makes `count` calls from `callers` loops, each of which awaits one call before its next. */
export async function inLoops(
  callers: number,
  count: number,
  call: (index: number) => unknown,
): Promise<void> {
  let next = 0;
  await Promise.all(
    times(callers, async () => {
      while (next < count) await call(next++);
    }),
  );
}

/** Calls a second that `callers` loops complete within `ms`, after a warm-up. */
export async function callRate(
  callers: number,
  ms: number,
  call: (index: number) => Promise<unknown>,
  warmUpMs = ms / 4,
): Promise<number> {
  let calls = 0;
  const phase = async (length: number): Promise<number> => {
    const [startedAt, before] = [now(), calls];
    await Promise.all(
      times(callers, async () => {
        do await call(calls++);
        while (now() - startedAt < length);
      }),
    );
    return ((calls - before) / (now() - startedAt)) * 1000;
  };
  await phase(warmUpMs);
  return phase(ms);
}

export async function timed(call: () => unknown): Promise<number> {
  const startedAt = now();
  await call();
  return now() - startedAt;
}

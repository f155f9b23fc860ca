import type { IndexSize, TableSize } from '../health/database-report.js';
import { type Round, type TableCounters, TUNING } from './round.js';
import { ShrinkPlanner } from './shrink-planner.js';

const EMPTIED = { bytes: 100e6, neededBytes: 1e6 };

function round(counters: Partial<TableCounters> = {}, serverVersion = 150000): Round {
  const tables = [
    { name: 'job', live: 1000, dead: 0, inserted: 0, deleted: 0, isOwned: true, ...counters },
  ];
  return { tables, serverVersion, nextXid: 1, horizon: 1 } as Round;
}

function started(): ShrinkPlanner {
  const planner = new ShrinkPlanner(TUNING);
  planner.wantsSizes(round(), 0);
  return planner;
}

function actions(now: Round, index: Partial<IndexSize> = {}, planner = started(), at = 20_000) {
  const indexes = [{ name: 'job_ready', ...EMPTIED, valid: true, rebuildable: true, ...index }];
  planner.plan([{ name: 'job', ...EMPTIED, indexes } as TableSize], now, at);
  return [1, 2, 3].flatMap(() => planner.next(now, at)?.action ?? []);
}

test('a quiet table is shrunk, but not one in steady use or in the middle of a drain', () => {
  expect(actions(round())).toEqual(['rebuild', 'truncate']);
  expect(actions(round({ inserted: 1e6, deleted: 1e6 }))).toEqual([]);
  expect(actions(round({ deleted: 2e6 }))).toEqual([]);
});

test('no index is rebuilt where that could fail an enqueue or corrupt it', () => {
  expect(actions(round(), { rebuildable: false })).toEqual(['truncate']);
  expect(actions(round({}, 140003))).toEqual(['truncate']);
});

test("only a rebuild's own leftovers are dropped, and no invalid index is rebuilt", () => {
  expect(actions(round(), { name: 'job_ready_ccnew1', valid: false })).toContain('drop');
  expect(actions(round(), { name: 'added_by_hand', valid: false })).toEqual(['truncate']);
});

test('a role that cannot drop a leftover rebuilds nothing more on that table', () => {
  const maintainOnly = round({ isOwned: false });
  expect(actions(maintainOnly)).toEqual(['rebuild', 'truncate']);
  expect(actions(maintainOnly, { name: 'job_ready_ccnew', valid: false })).toEqual(['truncate']);
});

test('a task that gained nothing rests for five minutes', () => {
  const planner = started();
  const counts = [20_000, 40_000, 320_000].map((at) => actions(round(), {}, planner, at).length);
  expect(counts).toEqual([2, 0, 2]);
});

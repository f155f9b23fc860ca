// Holds the engine's SQL to the floors of its TypeScript, keeps a job's moves in their places,
// and refuses what some server or the migrator could not run.
import { readdirSync, readFileSync } from 'node:fs';
import { join, sep } from 'node:path';
import { FLOORS } from './floors.js';

const source = process.argv[2] ?? 'packages/queue/src';

/** `code` is the file's text without its comments. */
function* problemsOfFile(file, text, code) {
  if (/[^\r\n -~]/.test(text)) yield 'is not ASCII, which alone suits a database of any encoding.';
  // The first migration builds on empty tables, and its index with md5() is dropped while they still are.
  if (file.includes('migrations/001/')) return;
  if (/\bmd5\s*\(/i.test(code)) yield 'calls md5(), which fails in FIPS mode.';
  if (!file.includes('migrations/')) return;

  const understood =
    /^create ((table|sequence) (if not exists )?pgqueue\.\w+|(unique )?index (if not exists )?\w+( on pgqueue\.|$))/;
  for (const line of code.match(/.*\bcreate\s+(unique\s+)?(table|index|sequence).*/gi) ?? []) {
    if (!understood.test(line)) yield `has a line that the migrator would not understand: ${line}`;
  }
  const isIndex = /^\s*(create (unique )?index \w+\s+on pgqueue\.(?!ended_job\b)|$)/;
  const onLargeTable =
    /\bindex\b[^;]*\son pgqueue\.(\w*job|archive_batch|step|flow\w*|throttle|schedule)\b/;
  if (file.endsWith('.index.sql')) {
    if (code.split(';').every((statement) => isIndex.test(statement))) return;
    yield 'may hold only indexes, and none on a partitioned table.';
  } else if (!file.endsWith('.drop.sql') && onLargeTable.test(code)) {
    yield 'indexes a table that may be large. Move that to an .index.sql file.';
  }
}

const problems = [];

/** Each function and view, by name: its file, and its code without comments. Overloads are joined. */
const routines = new Map();
for (const name of readdirSync(source, { recursive: true })) {
  const file = name.replaceAll(sep, '/');
  if (!file.endsWith('.sql')) continue;
  const written = readFileSync(join(source, file), 'utf8');
  const text = written.replace(/--.*/g, '');
  for (const problem of problemsOfFile(file, written, text))
    problems.push(`${join(source, file)} ${problem}`);
  if (/\bmigrations\/|\.part\.sql$/.test(file)) continue;
  const [, ...parts] = text.split(/^create or replace (?:function|view) pgqueue\.(\w+)/m);
  for (let at = 0; at < parts.length; at += 2) {
    routines.set(parts[at], { file, code: (routines.get(parts[at])?.code ?? '') + parts[at + 1] });
  }
}

const floorOf = (file) => FLOORS.findIndex((floor) => new RegExp(`^${floor}`).test(file));
const namesIn = (code) => new Set(Array.from(code.matchAll(/pgqueue\.(\w+)/g), ([, name]) => name));
const callsOf = (name) =>
  [...namesIn(routines.get(name).code)].filter((other) => other !== name && routines.has(other));

/** The calls that lead from the last of `path` back to its first, if there are such. */
function cycleFrom(path, seen = new Set()) {
  for (const called of callsOf(path.at(-1))) {
    if (called === path[0]) return [...path, called];
    const cycle = !seen.has(called) && cycleFrom([...path, called], seen.add(called));
    if (cycle) return cycle;
  }
}

const hooks = [...routines.values()].flatMap(({ code }) => code.match(/(?<=:)on_\w+/g) ?? []);
for (const [name, { file, code }] of routines) {
  const report = (problem) => problems.push(`${join(source, file)}: ${name} ${problem}`);
  for (const called of callsOf(name)) {
    if (floorOf(routines.get(called).file) >= floorOf(file)) continue;
    report(`calls ${called}, which is on a higher floor. Move one of them, or use a hook.`);
  }
  const cycle = cycleFrom([name]);
  if (cycle) report(`is in a cycle: ${cycle.join(' → ')}.`);

  const hook = /_(on_\w+)$/.exec(name)?.[1];
  if (hook && !hooks.includes(hook)) report(`is named for the hook :${hook}, which nothing calls.`);
  if (/\binto pgqueue\.(ended|archived|dead)_job\b/.test(code) && file !== 'states/end.sql') {
    report('ends a job. Call end_jobs.');
  }
  for (const [, assignments] of code.matchAll(/\bupdate pgqueue\.job\b(.*?)\bwhere\b/gs)) {
    if (/(\bset|,)\s+gate = (?!pgqueue\.gate_for\()/.test(assignments)) {
      report('sets a gate. Derive it with gate_for.');
    }
  }
}

for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;

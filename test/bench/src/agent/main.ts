// A child process that runs one side's code, at the request of the process that keeps the time.
import type { Setup } from '../sides/side.js';
import { channels } from './channels.js';
import { inspecting } from './inspecting.js';
import { notifying } from './notifying.js';
import { producing } from './producing.js';
import { publishing } from './publishing.js';
import { sharing } from './sharing.js';
import { viewing } from './viewing.js';
import { waiting } from './waiting.js';
import { working } from './working.js';
import { writing } from './writing.js';

const setup = JSON.parse(process.argv[2]!) as Setup;
const operations = {
  ...producing(setup),
  ...publishing(setup),
  ...working(setup),
  ...writing(setup),
  ...waiting(setup),
  ...notifying(setup),
  ...channels(setup),
  ...sharing(setup),
  ...inspecting(setup),
  ...viewing(setup),
};

export type Operations = typeof operations;
export type Request = [id: number, name: keyof Operations, args: unknown[]];
export type Reply = [id: number, value: unknown];

// A failed operation is an unhandled rejection: it prints, ends this process and fails the run.
process.on('message', ([id, name, args]: Request) => {
  const operation = operations[name] as (...args: unknown[]) => unknown;
  void Promise.resolve(operation(...args)).then((value) => process.send!([id, value]));
});
process.on('disconnect', () => process.exit());

import { DBOS } from '@dbos-inc/dbos-sdk';
import { times } from '../../../support/times.js';
import { QUEUE, type Setup } from './side.js';
import type { Workflow, WorkflowContext, WorkflowSide } from './workflows.js';

const RECEIVE_SECONDS = 3600;

/** Workflows are started directly, which is faster than through one of its queues. */
export async function openWorkflow({ url }: Setup, workflow: Workflow): Promise<WorkflowSide> {
  const context: WorkflowContext = {
    step: (name, work) => DBOS.runStep(work, { name }),
    // There, an undo is a step in the workflow's own `catch`, which costs nothing until it fails.
    undoableStep: (name, work) => DBOS.runStep(work, { name }),
    sleep: (_, ms) => DBOS.sleep(ms),
    receive: (name) => DBOS.recv(name, RECEIVE_SECONDS),
    children: (count) => Promise.all(times(count, (n) => start(n))),
  };
  const start: (n: number) => Promise<unknown> = DBOS.registerWorkflow(
    (n: number) => workflow(context, n),
    { name: QUEUE },
  );
  DBOS.setConfig({
    name: 'bench',
    systemDatabaseUrl: url,
    logLevel: 'error',
    runAdminServer: false,
    enableOTLP: false,
  });
  await DBOS.launch();
  return {
    start: (n) => start(n),
    begin: async (n) => (await DBOS.startWorkflow(start)(n)).workflowID,
    send: (id, name, payload) => DBOS.send(id, payload, name),
  };
}

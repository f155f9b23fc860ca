import { DBOS } from '@dbos-inc/dbos-sdk';
import { QUEUE, type Setup } from './side.js';
import type { Workflow, WorkflowContext, WorkflowSide } from './workflows.js';

const context: WorkflowContext = {
  step: (name, work) => DBOS.runStep(work, { name }),
};

/** Workflows are started directly, which is faster than through one of its queues. */
export async function openWorkflow({ url }: Setup, workflow: Workflow): Promise<WorkflowSide> {
  const start = DBOS.registerWorkflow((n: number) => workflow(context, n), { name: QUEUE });
  DBOS.setConfig({
    name: 'bench',
    systemDatabaseUrl: url,
    logLevel: 'error',
    runAdminServer: false,
    enableOTLP: false,
  });
  await DBOS.launch();
  return { start: (n) => start(n) };
}

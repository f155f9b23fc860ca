import type { EnqueueJsonb, EnqueueReply } from '../../enqueue/calls.js';
import { sqlFunction } from '../../store/calls/sql-function.js';

/** Each job's options also hold its `FlowNode`. */
export const enqueueFlows = sqlFunction('enqueue_flows').typed<EnqueueReply, EnqueueJsonb>();

/** Replies with null if the inputs are past `mostBytes`. */
export const readFlowInputs = sqlFunction('flow_inputs').typed<
  [name: string, json?: string | null, error?: string][] | null
>();

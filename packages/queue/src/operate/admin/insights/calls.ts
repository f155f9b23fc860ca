import { sqlFunction } from '../../../store/calls/sql-function.js';
import type { DeadGroups, FlowGraph, LiveProcess } from './insights.js';

export const groupDeadJobs = sqlFunction('group_dead_jobs').typed<DeadGroups>();

export const getFlow = sqlFunction('get_flow').typed<FlowGraph>();

/** Replies with the results by job id. */
export const listStepResults =
  sqlFunction('list_step_results').typed<Partial<Record<string, unknown[]>>>();

export const listProcesses = sqlFunction('list_processes').typed<LiveProcess[]>();

import { sqlFunction } from '../../../store/calls/sql-function.js';
import type { Search } from '../search/calls.js';
import type {
  BusiestGroups,
  DeadGroups,
  FlowGraph,
  LiveProcess,
  MatchCount,
  RestingSchedule,
  SurveyedStats,
} from './insights.js';
import type { Restraints } from './why-behind.js';

export const surveyQueues = sqlFunction('survey_queues', { outlastsRoleTimeout: true }).typed<
  SurveyedStats[]
>();

export const groupDeadJobs = sqlFunction('group_dead_jobs').typed<DeadGroups>();

export const getFlow = sqlFunction('get_flow').typed<FlowGraph>();

/** Replies with the results by job id. */
export const listStepResults =
  sqlFunction('list_step_results').typed<Partial<Record<string, unknown[]>>>();

export const listProcesses = sqlFunction('list_processes').typed<LiveProcess[]>();

export const countMatches = sqlFunction('count_matches').typed<
  Omit<MatchCount, 'cursor'> & { next: object | null },
  Search
>();

export const listRestingSchedules =
  sqlFunction('list_resting_schedules').typed<(RestingSchedule & { cron: string })[]>();

/** Replies by queue. */
export const listRestraints = sqlFunction('list_restraints').typed<Record<string, Restraints>>();

/** Replies by queue. */
export const countOrphans = sqlFunction('count_orphans').typed<Record<string, number>>();

export const busiestGroups = sqlFunction('busiest_groups').typed<BusiestGroups>();

import { sqlFunction } from '../../../store/calls/sql-function.js';
import type { Search } from '../search/calls.js';
import type {
  BusiestGroups,
  DeadGroups,
  DeathListener,
  FlowGraph,
  LiveProcess,
  MatchCount,
  RestingSchedule,
  SurveyedStats,
} from './insights.js';
import type { Restraints, Troubles } from './why-behind.js';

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
export const listTroubles = sqlFunction('list_troubles').typed<Record<string, Troubles>>();

export const undoneBy = sqlFunction('undone_by').typed<string | null>();

export const listDeathListeners = sqlFunction('list_death_listeners').typed<DeathListener[]>();

export const busiestGroups = sqlFunction('busiest_groups').typed<BusiestGroups>();

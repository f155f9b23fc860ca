import { sqlFunction } from '../../../store/calls/sql-function.js';
import type { QueuePolicy } from './queue-policy.js';

/** A pause of so long, for ever with null, or its end with 0; or limits to set, or with null to forget. */
export type PolicyChange =
  { pauseMs: number | null } | { limits: object | null } | { forget: string };

export const setPolicy = sqlFunction('set_policy').typed<boolean, { change: PolicyChange }>();

export const getPolicy = sqlFunction('get_policy').typed<QueuePolicy>();

export const awaitClaims = sqlFunction('await_claims').typed();

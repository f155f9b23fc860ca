// The times that docs/guarantees.md promises are sums of the timers below. A spec shows which timers
// took effect and adds them up, since a stopwatch would also measure how busy the machine is.
import { CANCEL_TIMEOUT_MS } from '../../packages/common/src/database/cancel-statement.js';
import { LONGEST_RENEWAL_INTERVAL_MS } from '../../packages/queue/src/run/ownership/lease.js';
import { SHUTDOWN_FLUSH_MS, SHUTDOWN_GRACE_MS } from '../../packages/queue/src/run/workers.js';
import { CONFIRMATION_MS } from '../../packages/queue/src/store/pool/pool-executor.js';

/** From a lease's expiry until another process's renewal finds it. */
export const FIND_EXPIRED_MS = LONGEST_RENEWAL_INTERVAL_MS;

/** From the end of `shutdownTimeout` until the jobs that outlasted it are handed back. */
export const HAND_BACK_MS = SHUTDOWN_GRACE_MS + SHUTDOWN_FLUSH_MS;

/** From a pooled statement's deadline until its caller is told. */
export const CANCEL_MS = CANCEL_TIMEOUT_MS + CONFIRMATION_MS;

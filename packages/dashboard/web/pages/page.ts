import type { QueueStats } from '../data/api.js';
import type { Route } from '../data/route.js';
import type { Loaded } from '../data/use-read.js';

/** What every page gets. The queues are read once, for the navigation and the page alike. */
export interface PageProps {
  route: Route;
  queues: Loaded<QueueStats[]>;
}

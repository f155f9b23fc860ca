import { type FunctionComponent, type JSX, render } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { settings } from './data/api.js';
import { compact, sum } from './data/format.js';
import { link, useRoute } from './data/route.js';
import { useRead } from './data/use-read.js';
import { Dead } from './pages/dead.js';
import { Health } from './pages/health.js';
import { JobPage } from './pages/job.js';
import { Jobs } from './pages/jobs.js';
import { Overview } from './pages/overview.js';
import { Locks, Processes } from './pages/processes.js';
import { Queue } from './pages/queue.js';
import { Schedules } from './pages/schedules.js';
import { Topics } from './pages/topics.js';
import { Overlays } from './parts/action.js';
import { Icon, type IconName, type PageProps } from './parts/layout.js';
import { Pill } from './parts/values.js';
import './styles/base.css';
import './styles/frame.css';
import './styles/controls.css';
import './styles/data.css';
import './styles/table.css';
import './styles/job.css';

const SECTIONS: [page: IconName, label: string][] = [
  ['overview', 'Overview'],
  ['jobs', 'Jobs'],
  ['dead', 'Dead jobs'],
  ['schedules', 'Schedules'],
  ['topics', 'Topics'],
  ['locks', 'Locks'],
  ['processes', 'Processes'],
  ['health', 'Database'],
];

/** Each page, and the section that it is in. */
const PAGES = new Map<string, [FunctionComponent<PageProps>, IconName]>([
  ['queue', [Queue, 'overview']],
  ['jobs', [Jobs, 'jobs']],
  ['job', [JobPage, 'jobs']],
  ['dead', [Dead, 'dead']],
  ['schedules', [Schedules, 'schedules']],
  ['topics', [Topics, 'topics']],
  ['locks', [Locks, 'locks']],
  ['processes', [Processes, 'processes']],
  ['health', [Health, 'health']],
]);

const THEME_KEY = 'pg-queue-theme';
const root = document.documentElement;

function switchTheme(): void {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  root.style.colorScheme = (root.style.colorScheme || system) === 'dark' ? 'light' : 'dark';
  localStorage.setItem(THEME_KEY, root.style.colorScheme === system ? '' : root.style.colorScheme);
}

function App(): JSX.Element {
  const route = useRoute();
  const queues = useRead('queues');
  const [Page, section] = PAGES.get(route.page) ?? [Overview, 'overview'];
  const dead = sum(queues.data ?? [], (stats) => stats.dead);
  const main = useRef<HTMLElement>(null);

  // As after loading a document: at the top, with the keyboard at the start of the content.
  useEffect(() => {
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [route.page, route.params.cursor, route.params.after]);

  return (
    <>
      <aside class="sidebar">
        <a class="brand" href={link('overview')}>
          <Icon name="logo" /> pg-queue
        </a>
        <nav aria-label="Sections">
          {SECTIONS.map(([page, label]) => (
            <a href={link(page)} aria-current={page === section && 'page'}>
              <Icon name={page} /> {label}
              {page === 'dead' && dead > 0 && <b data-tone="dead">{compact(dead)}</b>}
            </a>
          ))}
        </nav>
        <footer>
          {queues.error && <Pill tone="critical">out of date</Pill>}
          {!queues.error && queues.data && <Pill tone="good">live</Pill>}
          {settings.readOnly && <Pill tone="info">read-only</Pill>}
          <button type="button" aria-label="Switch between light and dark" onClick={switchTheme}>
            <Icon name="theme" />
          </button>
        </footer>
      </aside>
      <main ref={main} tabIndex={-1}>
        <Page route={route} queues={queues} />
      </main>
      <Overlays />
    </>
  );
}

root.style.colorScheme = localStorage.getItem(THEME_KEY) ?? '';
render(<App />, document.body.appendChild(document.createElement('div')));

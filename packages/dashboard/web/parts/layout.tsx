import { type ComponentChildren, type JSX, toChildArray } from 'preact';
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';
import type { QueueStats } from '../data/api.js';
import { go, type Route, type Params } from '../data/route.js';
import type { Loaded } from '../data/use-read.js';

/** What every page gets. The queues are read once, for the navigation and the page alike. */
export interface PageProps {
  route: Route;
  queues: Loaded<QueueStats[]>;
}

interface Parent {
  children?: ComponentChildren;
}

export function Header(
  props: Parent & { title: string; about?: ComponentChildren; badge?: ComponentChildren },
): JSX.Element {
  useEffect(() => void (document.title = `${props.title} · pg-queue`), [props.title]);
  return (
    <header class="page-header">
      <div>
        <div class="title">
          <h1>{props.title}</h1>
          {props.badge}
        </div>
        {props.about && <p class="muted">{props.about}</p>}
      </div>
      <div class="actions">{props.children}</div>
    </header>
  );
}

/** A text as the `aside` is a note beside the title. */
export function Card(props: Parent & { title?: string; aside?: ComponentChildren }): JSX.Element {
  return (
    <section class="card" aria-label={props.title}>
      {props.title && (
        <header>
          <h2>{props.title}</h2>
          {typeof props.aside === 'string' ? <span class="muted">{props.aside}</span> : props.aside}
        </header>
      )}
      {props.children}
    </section>
  );
}

export function Empty(props: Parent & { icon: IconName; title: string }): JSX.Element {
  return (
    <div class="empty">
      <Icon name={props.icon} />
      <strong>{props.title}</strong>
      <p class="muted">{props.children}</p>
    </div>
  );
}

export function Alert({ children }: Parent): JSX.Element {
  return (
    <p class="alert" role="alert">
      {children}
    </p>
  );
}

/** Shows an answer once it is there, and says so when it could not be renewed. */
export function Await<T>(props: {
  read: Loaded<T>;
  children: (data: T) => ComponentChildren;
}): JSX.Element {
  const { data, error } = props.read;
  return (
    <>
      {error && <Alert>{data === undefined ? error : `This is out of date. ${error}`}</Alert>}
      {data !== undefined && props.children(data)}
      {data === undefined && !error && <div class="loading" aria-busy="true" />}
    </>
  );
}

/** A heading that starts with `#` is for a column of numbers. With no rows, `empty` stands in. */
export function Table({
  columns,
  children,
  empty,
}: Parent & { columns: string[]; empty?: JSX.Element }): JSX.Element {
  const body = useRef<HTMLTableSectionElement>(null);
  // On a narrow screen there is no heading row, and each cell shows its own.
  useLayoutEffect(() => {
    for (const cell of body.current?.querySelectorAll('td') ?? []) {
      cell.dataset.label = columns[cell.cellIndex]?.replace('#', '');
    }
  });
  if (empty && toChildArray(children).length === 0) return empty;
  return (
    <div class="scroll" tabIndex={0}>
      <table>
        <thead>
          <tr>
            {columns.map((name) => (
              <th scope="col" class={name.startsWith('#') ? 'number' : undefined}>
                {name.replace('#', '')}
              </th>
            ))}
          </tr>
        </thead>
        <tbody ref={body}>{children}</tbody>
      </table>
    </div>
  );
}

/** Names with their values. One whose value is missing is left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }): JSX.Element {
  return (
    <dl class="facts">
      {Object.entries(of)
        .filter(([, value]) => value != null && value !== false)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

/** One box, whose text goes into the address. */
export function Search(props: {
  page: string;
  params?: Params;
  text?: string;
  placeholder: string;
}): JSX.Element {
  const onSubmit = (event: Event): void => {
    event.preventDefault();
    go(props.page, {
      ...props.params,
      text: (new FormData(event.target as HTMLFormElement).get('text') as string).trim(),
    });
  };
  return (
    <form class="filters" role="search" onSubmit={onSubmit}>
      <input
        key={props.text}
        type="search"
        name="text"
        aria-label="Search"
        placeholder={props.placeholder}
        defaultValue={props.text}
      />
      <button>Search</button>
    </form>
  );
}

export type Choice = [label: string, href: string, isCurrent: boolean];

/** Links of which one is the current choice. */
export function Choices(props: { label: string; choices: Choice[] }): JSX.Element {
  return (
    <nav class="choices" aria-label={props.label}>
      {props.choices.map(([label, href, isCurrent]) => (
        <a href={href} aria-current={isCurrent}>
          {label}
        </a>
      ))}
    </nav>
  );
}

const PATHS = {
  logo: 'M6 7h12M6 12h8M6 17h4',
  overview: 'M3 13h4l3-8 4 14 3-6h4',
  jobs: 'M9 6h11M9 12h11M9 18h11M4 6h.01M4 12h.01M4 18h.01',
  dead: 'M12 4 2.5 20h19zM12 10v4M12 17h.01',
  schedules: 'M12 3a9 9 0 1 0 .01 0M12 7.5V12l3 2',
  topics: 'M3 12h7M10 12l5-7h6M10 12h11M10 12l5 7h6',
  processes: 'M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01',
  locks: 'M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3',
  health: 'M4 6a8 3 0 1 0 16 0A8 3 0 1 0 4 6v12a8 3 0 0 0 16 0V6M4 12a8 3 0 0 0 16 0',
  theme: 'M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5',
  check: 'm5 12.5 4.5 4.5L19 7.5',
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): JSX.Element {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';
import { go } from '../data/route.js';
import type { Loaded } from '../data/use-read.js';
import { Icon, type IconName } from './icon.js';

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

export function Card(props: Parent & { title?: string; aside?: ComponentChildren }): JSX.Element {
  return (
    <section class="card" aria-label={props.title}>
      {props.title && (
        <header>
          <h2>{props.title}</h2>
          {props.aside}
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

/** A heading that starts with `#` is for a column of numbers. */
export function Table({ columns, children }: Parent & { columns: string[] }): JSX.Element {
  const body = useRef<HTMLTableSectionElement>(null);
  // On a narrow screen there is no heading row, and each cell shows its own.
  useLayoutEffect(() => {
    for (const cell of body.current?.querySelectorAll('td') ?? []) {
      cell.dataset.label = columns[cell.cellIndex]?.replace('#', '');
    }
  });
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
export function Search(props: { page: string; text?: string; placeholder: string }): JSX.Element {
  const onSubmit = (event: Event): void => {
    event.preventDefault();
    go(props.page, {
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

/** Links of which one is the current choice. */
export function Choices(props: {
  label: string;
  choices: [label: string, href: string, isCurrent: boolean][];
}): JSX.Element {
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

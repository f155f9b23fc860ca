import { useEffect, useState } from 'preact/hooks';

export type Params = Record<string, string | undefined>;

/** All that says what is on screen. It is in the address's fragment, so any view can be shared. */
export interface Route {
  page: string;
  params: Params;
}

export function link(page: string, params: Params = {}): string {
  const query = new URLSearchParams(
    Object.entries(params).filter((entry): entry is [string, string] => Boolean(entry[1])),
  ).toString();
  return `#/${page}${query && `?${query}`}`;
}

export function go(page: string, params?: Params): void {
  location.hash = link(page, params);
}

function current(): Route {
  const [, page, query] = /^#?\/?([^?]*)(.*)$/s.exec(location.hash)!;
  return { page: page!, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    onhashchange = () => setRoute(current());
    setRoute(current());
  }, []);
  return route;
}

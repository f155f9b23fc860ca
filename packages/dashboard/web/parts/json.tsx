import type { ComponentChildren, JSX } from 'preact';
import { useMemo } from 'preact/hooks';

const TOKEN = /("(?:[^"\\]|\\.)*":?|-?\d[\d.e+-]*|true|false|null)/;
/** Colouring more than this would make too many elements. */
const COLOURED_CHARACTERS = 50_000;

export function Json({ value }: { value: unknown }): JSX.Element {
  const text = JSON.stringify(value, null, 2);
  const tokens = useMemo(() => (text.length > COLOURED_CHARACTERS ? text : coloured(text)), [text]);
  return (
    <pre class="json" tabIndex={0}>
      {tokens}
    </pre>
  );
}

function coloured(json: string): ComponentChildren {
  return json.split(TOKEN).map((token, index) => {
    if (index % 2 === 0) return token;
    const kind = token.endsWith(':') ? 'key' : token.startsWith('"') ? 'string' : 'literal';
    return <span class={kind}>{token}</span>;
  });
}

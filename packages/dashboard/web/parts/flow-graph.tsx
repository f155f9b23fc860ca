import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { Reply } from '../data/api.js';
import { count } from '../data/format.js';
import { link } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { Await, Card, Empty } from './layout.js';
import { Pill } from './values.js';

type Node = Reply<'flow'>['nodes'][number];
type Places = Map<string, { x: number; y: number }>;

const NODE = { width: 176, height: 54 };
const MOST_BLOCKERS = 5;
const STEP = { x: 232, y: 70 };

/** A flow from left to right, each job in the column after the last of those it waits for. */
export function FlowGraph({ id, current }: { id: string; current: string }): JSX.Element {
  const flow = useRead('flow', { id });
  return (
    <Await read={flow}>
      {({ size, nodes, blockers }) => {
        const named = blockers
          .slice(0, MOST_BLOCKERS)
          .flatMap((one) => nodes.filter((node) => node.id === one));
        const shown = nodes.length < size ? `, ${nodes.length} shown` : '';
        return (
          <Card title="Flow" aside={`${count(size)} jobs${shown}`}>
            {named.length > 0 && (
              <p class="card-note">
                It waits for{' '}
                {named.map((node) => (
                  <>
                    <a class="id" href={link('job', { id: node.id })}>
                      {node.name}
                    </a>{' '}
                    <Pill tone={node.state} />{' '}
                  </>
                ))}
                {blockers.length > named.length && 'and others'}
              </p>
            )}
            {size === 0 ? (
              <Empty icon="jobs" title="This flow is no longer kept" />
            ) : (
              <Graph nodes={nodes} current={current} first={blockers[0] ?? current} />
            )}
          </Card>
        );
      }}
    </Await>
  );
}

/** It opens on the job `first`. */
function Graph(props: { nodes: Node[]; current: string; first: string }): JSX.Element {
  const { nodes, current, first } = props;
  const places = place(nodes);
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const { x = 0, y = 0 } = places.get(first) ?? {};
    box.current?.scrollTo(x - STEP.x, y - STEP.y);
  }, []);
  const width = Math.max(...[...places.values()].map(({ x }) => x)) + NODE.width;
  const height = Math.max(...[...places.values()].map(({ y }) => y)) + NODE.height;
  return (
    <div ref={box} class="scroll flow" tabIndex={0}>
      <div style={{ width: `${width}px`, height: `${height}px` }}>
        <svg width={width} height={height} aria-hidden="true">
          <path d={nodes.flatMap((node) => edgesTo(node, places)).join('')} />
        </svg>
        {nodes.map(({ id, name, queue, state }) => (
          <a
            key={id}
            href={link('job', { id })}
            title={`${name} (${queue})`}
            data-tone={state}
            aria-current={id === current}
            style={{ left: `${places.get(id)!.x}px`, top: `${places.get(id)!.y}px` }}
          >
            <strong>{name}</strong>
            <span>
              <b>{state}</b> · {queue}
            </span>
          </a>
        ))}
      </div>
    </div>
  );
}

function place(nodes: Node[]): Places {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const depths = new Map<string, number>();
  const depthOf = (id: string): number => {
    const node = byId.get(id);
    if (node && !depths.has(id)) depths.set(id, Math.max(-1, ...node.after.map(depthOf)) + 1);
    return depths.get(id) ?? -1;
  };
  const columns: Node[][] = [];
  for (const node of nodes) (columns[depthOf(node.id)] ??= []).push(node);

  // Columns are centred on each other, unless that would push a short one out of sight.
  const rows = Math.min(6, Math.max(...columns.map((column) => column.length)));
  const places: Places = new Map();
  const firstParentY = (node: Node): number => places.get(node.after[0] ?? '')?.y ?? 0;
  columns.forEach((column, depth) => {
    const top = Math.max(0, rows - column.length) / 2;
    column
      .sort((a, b) => firstParentY(a) - firstParentY(b))
      .forEach(({ id }, row) => places.set(id, { x: depth * STEP.x, y: (top + row) * STEP.y }));
  });
  return places;
}

function edgesTo(node: Node, places: Places): string[] {
  const to = places.get(node.id)!;
  const bend = (STEP.x - NODE.width) / 2;
  return node.after.flatMap((parent) => {
    const from = places.get(parent);
    if (!from) return [];
    const [x, y, endY] = [from.x + NODE.width, from.y + NODE.height / 2, to.y + NODE.height / 2];
    return `M${x} ${y}C${x + bend} ${y} ${to.x - bend} ${endY} ${to.x - 2} ${endY}m-5-4 5 4-5 4`;
  });
}

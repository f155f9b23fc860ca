export type DashboardRead = [call: string, input?: object];

/** What the dashboard's pages ask for, of all queues and of this queue, group and tag. */
export function pageReads(queue: string, group: string, tag: string): DashboardRead[] {
  const states = [
    'waiting',
    'ready',
    'running',
    'scheduled',
    'blocked',
    'completed',
    'dead',
    'cancelled',
  ];
  const selections = [
    ...states.map((state) => ({ queue, state })),
    { queue, group },
    { queue, group, state: 'dead' },
    { tag, state: 'dead' },
    { queue, state: 'ready', text: 'in no payload' },
  ];
  return [
    ['processes'],
    ['queues'],
    ['activity'],
    ['history', { range: '24h' }],
    ['policy', { queue }],
    ['groups', { queue }],
    ['jobs', {}],
    ['jobs', { text: 'in no payload' }],
    ['jobs', { queue, key: 'of no job' }],
    ['jobs', { parent: '1' }],
    ...selections.map((selection): DashboardRead => ['jobs', selection]),
    ...selections.map((selection): DashboardRead => ['count', selection]),
    ['job', { id: '1' }],
    ['flow', { id: '1' }],
    ['dead'],
    ['dead', { queue }],
    ['schedules'],
    ['subscriptions'],
    ['health'],
  ];
}

import { readdirSync, readFileSync } from 'node:fs';
import { query } from '../../../support/index.js';
import type { Server } from './server.js';

const MS_PER_TICK = 10;

function read(pid: number, file: string): string {
  return readFileSync(`/proc/${pid}/${file}`, 'utf8');
}

/** The numbers of /proc/PID/stat, from the parent's id on. The name before them may hold spaces. */
function statOf(pid: number): number[] {
  return read(pid, 'stat').split(') ')[1]!.split(' ').slice(1).map(Number);
}

function runningMs(pid: number): number {
  try {
    return Number(read(pid, 'schedstat').split(' ')[0]) / 1e6;
  } catch {
    return 0; // It has just ended.
  }
}

/** Gives a clock of the CPU time, in ms, of all of the server's processes, past and present. Linux only. */
export async function serverCpuClock(server: Server): Promise<() => number> {
  const [writer] = await query(
    server.cluster.url,
    `SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'`,
  );
  const postmaster = statOf(Number(writer!.pid))[0]!;
  const childrenOf = (): number[] =>
    readdirSync('/proc')
      .map(Number)
      .filter((pid) => pid && parentOf(pid) === postmaster);
  return () => {
    const [endedUser, endedSystem] = statOf(postmaster).slice(12);
    const living = [postmaster, ...childrenOf()].reduce((sum, pid) => sum + runningMs(pid), 0);
    return living + (endedUser! + endedSystem!) * MS_PER_TICK;
  };
}

function parentOf(pid: number): number | undefined {
  try {
    return statOf(pid)[0];
  } catch {
    return undefined; // It has just ended.
  }
}

import { execFile, execFileSync, spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline/promises';
import { promisify } from 'node:util';
import { installWithApt } from './apt.js';

export interface Account {
  uid: number;
  gid: number;
}

/** A package's name in each package manager that has it. */
export interface SystemPackage {
  apt: string;
  brew?: string;
}

/** Something the machine lacks. Its message is the one line that says what to install. */
export class MissingProgramError extends Error {}

export const run = promisify(execFile);

/** Who runs servers that refuse to be root; `undefined` when we can run them as ourselves. */
export function serverAccount(): Account | undefined {
  if (process.getuid?.() !== 0) return undefined;
  const user = spawnSync('id', ['postgres']).status === 0 ? 'postgres' : 'nobody';
  const id = (flag: string): number => Number(execFileSync('id', [flag, user]));
  return { uid: id('-u'), gid: id('-g') };
}

/** The path of a program on `PATH` or in `/usr/sbin`, where Debian keeps some servers. */
export function findProgram(name: string): string | undefined {
  return [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin']
    .map((directory) => join(directory, name))
    .find((path) => existsSync(path));
}

/** The path of a program, after installing its package if it is missing. */
export function ensureProgram(name: string, from: SystemPackage): Promise<string> {
  return ensureInstalled(() => findProgram(name), from);
}

/** What `find` returns, after installing the package if it returns nothing. Asks on a terminal. */
export async function ensureInstalled<T>(
  find: () => T | undefined,
  from: SystemPackage,
): Promise<T> {
  const present = find();
  if (present !== undefined) return present;

  const brew = findProgram('apt-get') ? undefined : from.brew;
  const command = brew ? `brew install ${brew}` : `apt-get install ${from.apt}`;
  if (await agreed(`${brew ?? from.apt} is needed. Run "${command}"?`)) {
    if (brew) spawnSync('brew', ['install', brew], { stdio: 'inherit' });
    else installWithApt(from.apt);
  }

  const installed = find();
  if (installed !== undefined) return installed;
  throw new MissingProgramError(`Install ${brew ?? from.apt} (${command}), then run this again.`);
}

async function agreed(question: string): Promise<boolean> {
  if (!process.stdin.isTTY) return true;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question(`${question} [Y/n] `);
  terminal.close();
  return /^(y|yes|)$/i.test(answer.trim());
}

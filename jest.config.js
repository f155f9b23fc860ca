import { existsSync } from 'node:fs';
import { sourceByName, swcOptions } from './scripts/typescript/settings.js';

/**
 * A transaction pooler gives each transaction another session, has no LISTEN or prepared statements,
 * and stands between a cancel and its backend. It cannot change what a statement does. So only the
 * integration specs about connections and transactions run through it again, with one that uses
 * every feature. The specs of test/faults start poolers of their own.
 */
const POOLED = [
  'data-layers',
  'own-transactions',
  'complete-with',
  'pool-statements.slow',
  'pooled-connections',
  'schema-builds',
  'cli-migrate',
  'notifier-connection',
  'feature-pairs',
];

const specs = {
  testMatch: ['**/*.spec.ts'],
  modulePathIgnorePatterns: ['<rootDir>/dist/', '<rootDir>/.nx/'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['@swc/jest', swcOptions] },
  moduleNameMapper: {
    ...Object.fromEntries(
      Object.entries(sourceByName).map(([name, path]) => [`^${name}$`, `<rootDir>/${path}`]),
    ),
    '^(\\.{1,2}/.*)\\.js$': '$1',
  },
  testEnvironment: '<rootDir>/test/support/jest/environment.js',
  setupFilesAfterEnv: ['<rootDir>/test/support/jest/after-each-file.ts'],
};

const pooled = { ...specs, displayName: 'pooled', testEnvironmentOptions: { pooled: true } };

function projects() {
  if (!process.env.TEST_POOLER) return [specs];
  if (process.env.TEST_POOLER !== 'too') return [pooled];
  const paths = POOLED.map((name) => `test/integration/${name}.spec.ts`);
  const missing = paths.find((path) => !existsSync(new URL(path, import.meta.url)));
  if (missing) throw new Error(`jest.config.js lists ${missing}, which does not exist.`);
  return [specs, { ...pooled, testMatch: paths.map((path) => `<rootDir>/${path}`) }];
}

export default {
  projects: projects(),
  globalSetup: '<rootDir>/test/support/jest/global-setup.js',
  globalTeardown: '<rootDir>/test/support/jest/global-teardown.js',
  testSequencer: '<rootDir>/test/support/jest/sequencer.js',
  // Specs wait for part of their time, so a few more workers than a small machine's cores still pays.
  maxWorkers: 4,
  testTimeout: 60_000,
};

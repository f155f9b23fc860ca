import { sourceByName, swcOptions } from './scripts/typescript/settings.js';

export default {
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
  globalSetup: '<rootDir>/test/support/jest/global-setup.js',
  globalTeardown: '<rootDir>/test/support/jest/global-teardown.js',
  testEnvironment: '<rootDir>/test/support/jest/environment.js',
  setupFilesAfterEnv: ['<rootDir>/test/support/jest/after-each-file.ts'],
  // The fault tests mostly wait, so more workers than cores still pays.
  maxWorkers: 4,
  testTimeout: 60_000,
};

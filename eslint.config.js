import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';

const TESTS = ['**/*.spec.ts', '**/fixtures/**'];

export default defineConfig(
  globalIgnores(['**/dist', '.nx', '**/*.generated.ts']),
  js.configs.recommended,
  ts.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      eqeqeq: ['error', 'always', { null: 'ignore' }],
      // It does not see uses in parameter decorators.
      'no-useless-assignment': 'off',
      // A feature adds to a shared interface, and must repeat its type parameter, used or not.
      '@typescript-eslint/no-empty-object-type': ['error', { allowInterfaces: 'always' }],
      '@typescript-eslint/no-unused-vars': [
        'error',
        { argsIgnorePattern: '^_', varsIgnorePattern: '^(Manager|Via)$', ignoreRestSiblings: true },
      ],
    },
  },
  { files: ['**/public/**/*.js'], languageOptions: { globals: globals.browser } },
  { files: [...TESTS, 'test/**/*.ts'], rules: { '@typescript-eslint/no-explicit-any': 'off' } },
  {
    files: ['packages/*/src/**/*.ts', 'sample-app/src/**/*.ts'],
    ignores: TESTS,
    extends: [ts.configs.recommendedTypeCheckedOnly],
    // One program for all the packages, since each package's own would read the others again.
    languageOptions: {
      parserOptions: { project: './tsconfig.json', tsconfigRootDir: import.meta.dirname },
    },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
    },
  },
  {
    files: ['sample-app/src/**/*.ts'],
    ignores: TESTS,
    rules: {
      'no-restricted-imports': [
        'error',
        {
          patterns: [
            {
              regex: '^@pg-queue/|\\.\\./(packages|dist|test|scripts)/',
              message: 'The sample app imports only the published names, as a user would.',
            },
          ],
        },
      ],
    },
  },
);

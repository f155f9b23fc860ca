import { cleanUp } from '../cleanup.js';

// For the environment, which calls it after the file's own `afterAll` hooks have closed their apps.
Object.assign(globalThis, { cleanUpTestFile: cleanUp });

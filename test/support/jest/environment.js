import { TestEnvironment } from 'jest-environment-node';

/** Removes the databases, servers and processes that a test file leaves. */
export default class CleaningEnvironment extends TestEnvironment {
  async handleTestEvent(event) {
    if (event.name === 'run_finish') await this.global.cleanUpTestFile();
  }

  async teardown() {
    // A file that throws while it loads has no run to finish.
    await this.global.cleanUpTestFile?.();
    await super.teardown();
  }
}

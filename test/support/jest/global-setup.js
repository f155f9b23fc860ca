// Jest does not compile the ES modules that it loads outside a test, hence the loader.
import '../../../scripts/typescript/register.js';

export default async function globalSetup() {
  const { shareServers } = await import('./shared-servers.js');
  await shareServers();
}

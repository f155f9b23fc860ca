import type { Request } from 'express';

const LOOPBACK = ['127.0.0.1', '::1', '::ffff:127.0.0.1'];
const LOCAL_NAMES = ['127.0.0.1', 'localhost', '[::1]'];

/**
 * The shop has no login, so its dashboard opens only on this machine. The name matters too, since
 * any site can point its own at 127.0.0.1. A real app would check the signed-in user.
 */
export function isLocal({ socket, hostname }: Request): boolean {
  return LOOPBACK.includes(socket.remoteAddress ?? '') && LOCAL_NAMES.includes(hostname);
}

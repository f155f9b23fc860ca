import {
  type ChannelRef,
  checkChannel,
  checkSubscribeOptions,
  type SubscribeOptions,
} from '../../../notifier/src/index.js';
import { MethodMetadata } from '../discovery/method-metadata.js';

export const NOTIFY_HANDLERS = new MethodMetadata<{
  channel: ChannelRef;
  options: SubscribeOptions;
}>('OnNotify');

/**
 * Calls a method with each `ChannelEvent` of a channel: messages, and gaps when some may have been
 * missed. It is listening before `app.init()` resolves.
 */
export function OnNotify(channel: ChannelRef, options?: SubscribeOptions): MethodDecorator {
  const { name } = checkChannel(channel, 'The channel of @OnNotify');
  const entry = { channel, options: checkSubscribeOptions(options, `@OnNotify("${name}")`) };
  return (target, key) => NOTIFY_HANDLERS.add(target, key, entry);
}

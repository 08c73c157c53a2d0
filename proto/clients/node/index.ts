// The package: the single file's client, which here starts a private daemon if none runs.

import { Client as BareClient } from "../cordon.js";
import { ownersSocket } from "./daemon.js";

export * from "../cordon.js";

/** A connection, for any number of calls at once. Closing it ends its runs and unnamed sandboxes. */
export class Client extends BareClient {
  /** Given neither a socket nor a token, here or in the environment, it starts a private daemon if none runs. */
  static override async connect(path?: string, { token = process.env.CORDON_TOKEN } = {}): Promise<Client> {
    if (token === undefined) path ??= await ownersSocket();
    return super.connect(path, { token });
  }
}

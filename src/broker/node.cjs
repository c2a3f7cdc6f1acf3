// Node ignores the proxy variables, so this sends its connections to the broker, which reads the host from TLS or HTTP.
const { Socket } = require("node:net");
const inside = (process.env.no_proxy ?? "").split(",");
const connect = Socket.prototype.connect;
Socket.prototype.connect = function (...given) {
  const [options, listener] = Array.isArray(given[0]) ? given[0] : given;
  if (!options?.host || options.path || inside.includes(options.host)) return connect.apply(this, given);
  return connect.call(this, { ...options, host: "127.0.0.1", port: PROXY_PORT }, listener ?? undefined);
};

import type { Socket } from 'node:net';
import mysql from 'mysql2';
import type { ServerAddress } from '../server/url.js';

const LOCAL_HOST = /^(localhost|127\.\d+\.\d+\.\d+|::1|\/.*)$/;

export function connectMysql(address: ServerAddress, socket: Socket): mysql.Connection {
  const { host, port, user, database, tls, parameters } = address;
  const isPath = host.startsWith('/');
  socket.connect(isPath ? { path: host } : { host, port });
  const connection = mysql.createConnection({
    ...(isPath ? { socketPath: host } : { host, port }),
    user,
    password: address.password(),
    database,
    // The library gives TLS no name for an IP address, and the certificate would be checked against "localhost".
    stream: Object.assign(socket, { _host: host }),
    ssl: tls && {
      ca: tls.ca,
      cert: tls.cert,
      key: tls.key,
      rejectUnauthorized: tls.verify !== 'nothing',
      verifyIdentity: tls.verify === 'name',
    },
    // Across a network, whoever sent a key of their own could read the password.
    allowPublicKeyRetrieval: LOCAL_HOST.test(host) || parameters.get('allowPublicKeyRetrieval') === 'true',
    supportBigNumbers: true,
    flags: ['-LOCAL_FILES'],
    connectAttributes: { program_name: 'rmqtx' },
    connectTimeout: 0,
    trace: false,
  });
  // An idle connection reports its end here, and would otherwise crash the process.
  return connection.on('error', () => socket.destroy());
}

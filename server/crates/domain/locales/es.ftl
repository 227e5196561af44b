language-name = Español
thousands-separator = .

this-day = hoy
this-month = este mes
requests = { $n ->
    [one] { $count } solicitud
   *[other] { $count } solicitudes
}
tokens = { $n ->
    [one] { $count } token
   *[other] { $count } tokens
}
characters = { $n ->
    [one] { $count } carácter
   *[other] { $count } caracteres
}
bytes = { $n ->
    [one] { $count } byte
   *[other] { $count } bytes
}
seconds = { $n ->
    [one] { $count } segundo
   *[other] { $count } segundos
}
minutes = { $n ->
    [one] { $count } minuto
   *[other] { $count } minutos
}
hours = { $n ->
    [one] { $count } hora
   *[other] { $count } horas
}
days = { $n ->
    [one] { $count } día
   *[other] { $count } días
}
used-count = { $used } de { $limit }
used-allowance = el { $used } % de tu cuota
gives-more = límites más altos
gives-amount-day = { $amount } al día
gives-amount-month = { $amount } al mes
gives-unlimited-requests-day = solicitudes sin límite diario
gives-unlimited-requests-month = solicitudes sin límite mensual
gives-unlimited-tokens-day = tokens sin límite diario
gives-unlimited-tokens-month = tokens sin límite mensual
gives-unlimited-usd-day = uso sin cuota diaria
gives-unlimited-usd-month = uso sin cuota mensual
gives-times-day = { $times } veces la cuota diaria
gives-times-month = { $times } veces la cuota mensual
gives-larger-day = una cuota diaria mayor
gives-larger-month = una cuota mensual mayor
gives-own-day = su propia cuota diaria
gives-own-month = su propia cuota mensual

meter-title = Tu uso de IA
meter-requests = { $left } de { $limit } disponibles { $when }
meter-feature = { $left } de { $limit } { $feature } disponibles { $when }
meter-tokens = { $left } de { $limit } tokens disponibles { $when }
meter-allowance = { $left } % de tu cuota disponible { $when }
meter-unlimited = Sin límite diario ni mensual
meter-resets = Se renueva: { $time }
meter-upgrade = Cambiar a { $plan }
upgrade-pitch = { $plan } incluye { $gives }.
signed-out = Inicia sesión para usar las funciones de IA. La solicitud no llevaba una clave válida.
sign-in-expired = Tu sesión ha caducado. Vuelve a iniciar sesión.
link-expired = Esta página necesita un enlace nuevo. Vuelve a abrirla desde la aplicación.
visitor-unverified = No hemos podido confirmar que eres una persona. Inténtalo de nuevo.
blocked = Las funciones de IA están desactivadas en tu cuenta. Ponte en contacto con el soporte.
model-not-allowed = El modelo { $model } no está disponible en tu plan.
model-suspended = El modelo { $model } está suspendido en tu cuenta hasta que el soporte revise una solicitud reciente.
input-too-long = Tu mensaje supera el límite en { $excess }: tiene { $length } y tu plan permite { $limit }.
paused = Las funciones de IA están en pausa por ahora. Inténtalo más tarde.
paused-free = Las funciones de IA están en pausa por ahora en los planes gratuitos. Inténtalo más tarde.
budget-exhausted = Las funciones de IA han llegado a su capacidad por { $when }. Inténtalo de nuevo en { $wait }.
budget-free-cutoff = Las funciones de IA han llegado a su capacidad por { $when } en los planes gratuitos. Inténtalo de nuevo en { $wait }.
quota-used-up = Has usado { $amount } { $when }. Tu cuota se renueva en { $wait }.
quota-too-big = Esta solicitud es demasiado grande para lo que te queda: has usado { $amount } { $when }. Tu cuota se renueva en { $wait }.
not-included = Tu plan no incluye funciones de IA.
feature-not-included = Tu plan no incluye esta función.
feature-paused = Esta función está en pausa por ahora. Inténtalo más tarde.
too-fast = Estás enviando solicitudes demasiado rápido. Inténtalo de nuevo en { $wait }.
too-many-running = Puedes tener { $limit } en curso a la vez. Espera a que termine una.
too-many-waiting = Tienes demasiadas solicitudes en espera. Inténtalo de nuevo en un momento.
usage-pending = Hay otras solicitudes en curso. Inténtalo de nuevo en un momento.
unavailable = Las funciones de IA no están disponibles ahora mismo. Inténtalo de nuevo en un momento.
provider-unreachable = No se ha podido conectar con el proveedor de IA. Inténtalo de nuevo en breve.
provider-timed-out = El proveedor de IA ha tardado demasiado en responder. Inténtalo de nuevo.
provider-refused = El proveedor de IA ha rechazado la clave o el saldo de esta aplicación. Quien la administra debe revisarlo.
provider-redirected = La dirección del proveedor de IA redirige a otro sitio. Quien administra la aplicación debe corregirla.
provider-broke-off = La respuesta del proveedor de IA se ha cortado antes de terminar. Inténtalo de nuevo.
provider-unreadable = El proveedor de IA ha enviado una respuesta que no se ha podido leer.

no-user = Una clave de servicio debe indicar el usuario en la cabecera Spendgate-User.
header-not-allowed = Solo una clave de servicio puede enviar la cabecera { $header }.
service-key-only = Solo una clave de servicio puede usar esta ruta.
wrong-scope = Este token solo puede consultar el uso. Para hacer llamadas necesita el ámbito calls.
visitors-off = Inicia sesión para usar las funciones de IA. Las visitas anónimas están desactivadas.
invalid = La solicitud no es válida: revisa { $field } ({ $problem }).
wrong-route = El modelo { $model } solo se puede llamar a través de { $route }.
field-unbounded = No se permite { $field } porque su coste no tiene un límite conocido. Quien administra la aplicación puede permitirlo añadiendo { $name } a extra_fields del proveedor.
field-not-in-plan = Tu plan no permite { $field }. Quien administra la aplicación puede permitirlo añadiendo { $name } a inputs del plan.
field-shared = No se permite { $field } porque podría acceder a datos de otros usuarios. Envía el contenido directamente.
field-not-theirs = { $field } no es un identificador entregado a este usuario. Para enviar completos los turnos anteriores, usa store: false (en el AI SDK, providerOptions.openai.store).
body-too-large = La solicitud es demasiado grande: el límite es de { $limit } MB.
body-too-large-by = La solicitud supera el límite en { $excess }: el máximo es de { $limit } MB.

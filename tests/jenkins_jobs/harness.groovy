// Executes a declarative Jenkinsfile in the current folder, with real shell steps.
// Arguments: the file, then any of param.NAME=value, credential.ID=secret and input=abort.
// It knows only the directives and steps below. It models neither Jenkins's sandbox nor its CPS transform.

class Invalid extends RuntimeException { Invalid(String message) { super(message) } }
class Failed extends RuntimeException { Failed(String message) { super(message) } }
class Aborted extends RuntimeException {}

/** Records the calls in a block of directives. */
class Block {
    Run run
    List<String> allowed
    List<List> calls = []
    Map<String, Object> assigned = [:]

    def methodMissing(String name, arguments) {
        if (!(name in allowed)) throw new Invalid("Unknown directive ${name}")
        List call = [name, arguments as List]
        calls << call
        call
    }

    def propertyMissing(String name) { name == 'any' ? name : run.variable(name) }

    def propertyMissing(String name, value) { assigned[name] = value }

    def only(String name) {
        def found = calls.findAll { it[0] == name }
        if (found.size() > 1) throw new Invalid("More than one ${name}")
        found ? found[0][1][0] : null
    }
}

class Steps {
    Run run

    def methodMissing(String name, arguments) { throw new Invalid("Unknown step ${name}") }

    def propertyMissing(String name) { run.variable(name) }

    def sh(CharSequence script) { sh(script: script) }

    def sh(Map options) {
        Run.expect(options, ['script'], ['returnStdout'])
        if (options.script instanceof GString) throw new Invalid("Groovy interpolation in sh: ${options.script}")
        if (run.isChecking) return ''
        // Jenkins leaves empty variables unset.
        def variables = run.env.findAll { it.value }.collect { "${it.key}=${it.value}".toString() }
        def output = new StringBuilder(), trace = new StringBuilder()
        Process process = ['sh', '-xe', '-c', options.script].execute(variables, run.folder)
        process.waitForProcessOutput(output, trace)
        System.out.print(trace.toString() + (options.returnStdout ? '' : output.toString()))
        if (process.exitValue()) throw new Failed("script returned exit code ${process.exitValue()}")
        options.returnStdout ? output.toString() : null
    }

    void error(String message) { if (!run.isChecking) throw new Failed(message) }

    void dir(String path, Closure body) {
        File outer = run.folder
        run.folder = new File(outer, path)
        try { run.steps(body) } finally { run.folder = outer }
    }

    void deleteDir() { if (!run.isChecking) run.folder.deleteDir() }

    void timeout(Map options, Closure body) {
        Run.expect(options, ['time'], ['unit'])
        run.steps(body)
    }

    void input(Map options) {
        Run.expect(options, ['message'], ['ok', 'submitter'])
        run.log("[input] ${options.message}")
        if (!run.isChecking && run.given.input == 'abort') throw new Aborted()
    }

    void archiveArtifacts(Map options) {
        Run.expect(options, ['artifacts'], [])
        if (options.artifacts != '**') throw new Invalid('The harness archives only **')
        if (run.isChecking) return
        if (!run.folder.list()) throw new Failed('No artifacts found')
        run.log("[archive] ${run.folder.list().join(' ')}")
    }

    void build(Map options) {
        Run.expect(options, ['job'], ['wait'])
        run.log("[build] ${options.job}")
    }
}

class Run {
    Map<String, String> given
    boolean isChecking  // visits every stage and runs nothing, as Jenkins's linter does
    Map<String, String> env = new HashMap<String, String>(System.getenv())
    Map<String, Object> params = [:]
    File folder = new File('.')
    List<String> stageNames = []

    static void expect(Map options, List<String> required, List<String> optional) {
        def wrong = (options.keySet().toList() - required - optional) + (required - options.keySet().toList())
        if (wrong) throw new Invalid("Unknown or missing arguments ${wrong}")
    }

    def variable(String name) {
        if (!(name in ['env', 'params'])) throw new Invalid("Unknown name ${name}")
        name == 'env' ? env : params
    }

    void log(String line) { if (!isChecking) System.out.println(line) }

    def within(delegate, Closure body) {
        Closure bound = body.rehydrate(delegate, delegate, delegate)
        bound.resolveStrategy = Closure.DELEGATE_ONLY
        bound.call()
    }

    def steps(Closure body) { within(new Steps(run: this), body) }

    Block read(Closure body, List<String> allowed) {
        def block = new Block(run: this, allowed: allowed)
        if (body) within(block, body)
        block
    }

    void pipeline(Closure body) {
        def block = read(body, ['agent', 'options', 'parameters', 'environment', 'stages', 'post'])
        if (!block.only('agent') || !block.only('stages')) throw new Invalid('A pipeline needs agent and stages')
        read(block.only('options'), ['disableConcurrentBuilds', 'buildDiscarder', 'logRotator'])
        read(block.only('parameters'), ['string', 'booleanParam', 'choice']).calls.each { declare(it[0], it[1][0]) }
        execute(block)
    }

    void declare(String kind, Map options) {
        expect(options, ['name', kind == 'choice' ? 'choices' : 'defaultValue'], ['description'])
        def value = given['param.' + options.name] ?: (kind == 'choice' ? options.choices[0] : options.defaultValue)
        if (kind == 'choice' && !(value in options.choices)) throw new Invalid("Illegal choice ${value}")
        params[options.name] = kind == 'booleanParam' ? value.toString() == 'true' : value
        env[options.name] = value.toString()
    }

    void stage(String name, Closure body) {
        if (name in stageNames) throw new Invalid("Duplicate stage name ${name}")
        stageNames << name
        def block = read(body, ['when', 'environment', 'steps', 'stages', 'post'])
        if (!block.only('steps') == !block.only('stages')) throw new Invalid("${name} needs either steps or stages")
        def conditions = read(block.only('when'), ['expression']).calls.collect { steps(it[1][0]) }
        if (!isChecking && !conditions.every()) return
        log("[stage] ${name}")
        execute(block)
    }

    void execute(Block block) {
        def outer = new HashMap<String, String>(env)
        read(block.only('environment'), ['credentials']).assigned.each { name, value ->
            env[name] = value instanceof List ? credential(value[1][0]) : value.toString()
        }
        def post = read(block.only('post'), ['aborted', 'failure', 'success'])
        String result = 'failure'
        try {
            if (block.only('steps')) steps(block.only('steps'))
            read(block.only('stages'), ['stage']).calls.each { stage(it[1][0], it[1][1]) }
            result = 'success'
        } catch (Aborted aborted) {
            result = 'aborted'
            throw aborted
        } finally {
            post.calls.findAll { isChecking || it[0] == result }.each { steps(it[1][0]) }
            env = outer
        }
    }

    String credential(String id) {
        log("[credential] ${id}")
        if (!isChecking && !given['credential.' + id]) throw new Failed("No credential ${id}")
        given['credential.' + id]
    }
}

Map<String, String> given = args.drop(1).collectEntries { it.split('=', 2) as List }
String result = 'SUCCESS'
try {
    def script = new GroovyShell().parse(new File(args[0]).getText('UTF-8'))
    for (isChecking in [true, false]) {
        def run = new Run(given: given, isChecking: isChecking)
        script.binding = new Binding([pipeline: { Closure body -> run.pipeline(body) }])
        script.run()
    }
} catch (Invalid | Failed | Aborted end) {
    println "ERROR: ${end.message}"
    result = end instanceof Invalid ? 'INVALID' : end instanceof Failed ? 'FAILURE' : 'ABORTED'
}
println "Finished: ${result}"
